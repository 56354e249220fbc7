"""What an app calls: ask for a carousel, report it shown, report a click. This is public API."""

from stream.client.carousel import Carousel
from stream.client.client import Client
from stream.client.tokens import user_token
from stream.errors import CarouselError

__all__ = ["Carousel", "CarouselError", "Client", "user_token"]
