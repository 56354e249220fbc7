"""One request of the client's, and the fallback if it gets no answer."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Self, TypedDict
from uuid import uuid4

from stream.client.carousel import Carousel, FallbackReason
from stream.client.session import Answer, Session
from stream.errors import BadMessage
from stream.events import Request, user_fields
from stream.rules import Rules
from stream.values import Id, as_ids, encode, message


class RequestOptions(TypedDict, total=False):
    """The optional fields of a request."""

    features: Iterable[float] | None
    segment: Id | None
    size: int | None
    candidates: Iterable[Id] | None
    exclude: Iterable[Id] | None
    tail_preference: float | None
    attributes: Mapping[str, object] | None
    context_items: Iterable[Id] | None
    visible: int | None
    explain: bool | None
    because: bool | None
    surface: str | None
    rules: Mapping[str, object] | Rules | None


class Call:
    """One request, from its sending to the carousel that comes of it."""

    def __init__(
        self, session: Session, user_id: Id | None, fallback: Iterable[Id], options: RequestOptions
    ) -> None:
        if unknown := options.keys() - RequestOptions.__annotations__.keys():
            raise TypeError(f"rank() got an unexpected keyword argument {min(unknown)!r}")
        self._session = session
        # These two are read again for a fallback, and an iterator would be spent by then.
        if (candidates := options.get("candidates")) is not None:
            options["candidates"] = as_ids(candidates)
        if (exclude := options.get("exclude")) is not None:
            options["exclude"] = as_ids(exclude)
        self._fallback, self._options = as_ids(fallback), options
        self._refusal: str | None = None
        self._request = Request(uuid4().hex)
        self._timed_out = False
        try:
            request = message(
                Request,
                self._ignore,
                request_id=self._request.request_id,
                user_id=user_id,
                **options,
            )
            encode(request)
        except BadMessage as error:
            self._refusal = error.detail
            self.answer: Answer = Answer()
            self.answer.set_result(None)
        else:
            self._request = request
            self.answer = session.ask(request)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, interruption: object, *_: object) -> None:
        self._timed_out = not self.answer.done()
        self._session.stop_waiting(self._request, self._timed_out and interruption is None)

    def _ignore(self, field: str, flaw: str) -> None:
        if field in ("surface", "rules"):  # without them the list would be another one
            raise BadMessage("invalid", flaw)
        self._session.ignore(field, flaw)

    def carousel(self) -> Carousel:
        if self._timed_out:
            return self._fall_back("timeout", "No ranker answered in time")
        response = self.answer.result()
        if refusal := self._refusal or (response and response.error and response.error.message):
            return self._fall_back("invalid", f"A request was refused: {refusal}")
        if response is None:
            return self._fall_back("unavailable", "Kafka or the rankers are away")
        if not response.items:
            return self._fall_back("empty", "No active item could be served")
        self._session.count("ranked")
        return Carousel(
            response.items,
            request_id=response.request_id,
            user_id=response.user_id,
            surface=response.surface,
            variant=response.variant,
            policy=response.policy,
            model_version=response.model_version,
            scores=response.scores,
            reasons=response.reasons,
            influences=response.influences,
            because=response.because,
        )

    def _fall_back(self, reason: FallbackReason, problem: str) -> Carousel:
        self._session.count(f"fallback_{reason}", problem)
        # By the options, not the request: what is excluded stays out even if that was refused.
        request, candidates = self._request, self._options.get("candidates")
        allowed = set(self._fallback if candidates is None else candidates)
        allowed.difference_update(self._options.get("exclude") or ())
        size = self._options.get("size")
        items = [item for item in self._fallback if item in allowed]
        return Carousel(
            items[:size] if isinstance(size, Integral) and size >= 0 else items,
            request_id=request.request_id,
            **user_fields(request),
            visible=request.visible,
            surface=request.surface,
            fallback_reason=reason,
        )
