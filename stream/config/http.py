"""Settings of the ranker's HTTP API."""

from typing import Annotated

from msgspec import Meta

from stream.config.section import DURATION, Section


class HttpSettings(Section, frozen=True):
    """The `http.*` settings. The keys have no bounds here, since a refusal would quote them."""

    address: Annotated[
        str, Meta(description="`HOST:PORT` of the HTTP API, which is off without one.")
    ] = ""
    secret_key: Annotated[
        str, Meta(description="The key of your servers, which may do everything.")
    ] = ""
    public_key: Annotated[
        str, Meta(description="The key of pages, which may rank and report what they showed.")
    ] = ""
    origins: Annotated[
        tuple[str, ...],
        Meta(description="Sites whose pages may call, such as `https://shop.example`, or `*`."),
    ] = ()
    max_connections: Annotated[
        int, Meta(ge=4, description="The most open connections; any more get 429.")
    ] = 900
    read_timeout: Annotated[
        float, Meta(gt=0, extra=DURATION, description="How long a request may take to arrive.")
    ] = 5
    kafka_timeout: Annotated[
        float,
        Meta(ge=0.1, le=60, extra=DURATION, description="How long an event may wait for Kafka."),
    ] = 3
    idle_timeout: Annotated[
        float,
        Meta(ge=1, extra=DURATION, description="How long an idle connection is kept open."),
    ] = 75

    def __repr__(self) -> str:
        return f"HttpSettings(address={self.address!r}, origins={self.origins!r})"
