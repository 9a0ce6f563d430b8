"""A worker's identity at each cloud. The clouds' own libraries find it and refresh it."""

import logging
import time
from abc import ABC, abstractmethod
from datetime import UTC
from functools import partial
from importlib.util import find_spec
from typing import Any, ClassVar

from turnwheel.errors import ConfigurationError
from turnwheel_worker.outbound.providers.adapter import Headers
from turnwheel_worker.outbound.providers.exchange import Fault, ProviderError
from turnwheel_worker.outbound.providers.leases import Lease, Secret

log = logging.getLogger(__name__)

#: A token is not sent in its last seconds, which the request and a skewed clock might use up.
_MARGIN_SECONDS = 10
_HOUR = 3600


class Identity(ABC):
    """`credential` is the library's own object. Without one, the library looks in its usual places."""

    extra: ClassVar[str]
    module: ClassVar[str]
    #: A method that a credential must have, and a class to name that has it.
    method: ClassVar[str]
    example: ClassVar[str]
    #: The names of the library's errors that mean that its token service could not be reached.
    outages: ClassVar[frozenset[str]]

    def __init__(self, provider: str, credential: Any) -> None:
        if not _is_installed(self.module):
            raise ConfigurationError(
                f"Provider {provider!r} needs the extra turnwheel[{self.extra}], which has {self.module}. "
                "Install it, or give key_env."
            )
        if credential is not None and not callable(getattr(credential, self.method, None)):
            raise ConfigurationError(
                f"Provider {provider!r}: credential must be an object like {self.example}."
            )
        self._provider = provider
        self._credential = credential

    def lease(self) -> Lease:
        if self._credential is None:
            self._credential = self._find()
        return self._lease()

    def explain(self, error: BaseException) -> ProviderError:
        """The library's words go to the log only, since tenants read their turns' errors."""
        kind = type(error).__name__
        words = error.args[0] if error.args and isinstance(error.args[0], str) else ""
        log.warning("%s gave no credentials for %s. %s: %.500s", self.module, self._provider, kind, words)
        message = f"{self._provider}: {self.module} gave no credentials ({kind}); the worker's log says why"
        ancestry = {each.__name__ for each in type(error).__mro__}
        if ancestry & {"TimeoutError", "ConnectionError", *self.outages} or getattr(
            error, "retryable", False
        ):
            return ProviderError(Fault.UNAVAILABLE, message, retryable=True)
        return ProviderError(Fault.AUTHENTICATION, message, retryable=True, spends_attempt=True)

    @abstractmethod
    def _find(self) -> Any: ...

    @abstractmethod
    def _lease(self) -> Lease: ...


class Entra(Identity):
    extra, module = "azure", "azure.identity"
    method, example = "get_token", "azure.identity.DefaultAzureCredential()"
    outages = frozenset({"ServiceRequestError", "ServiceResponseError"})

    def _find(self) -> Any:
        from azure.identity import DefaultAzureCredential

        return DefaultAzureCredential()

    def _lease(self) -> Lease:
        token = self._credential.get_token("https://cognitiveservices.azure.com/.default")
        return _bearer(token.token, token.expires_on)


class GoogleAccount(Identity):
    extra, module = "vertex", "google.auth"
    method, example = "refresh", "google.oauth2.service_account.Credentials"
    outages = frozenset({"TransportError"})
    _SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)

    def _find(self) -> Any:
        import google.auth

        return google.auth.default(scopes=self._SCOPES)[0]

    def _lease(self) -> Lease:
        from google.auth.credentials import with_scopes_if_required
        from google.auth.transport.requests import Request

        credential = self._credential = with_scopes_if_required(self._credential, self._SCOPES)
        if not credential.valid:  # It stops being so some minutes before it expires.
            credential.refresh(Request())
        expiry = (
            credential.expiry.replace(tzinfo=UTC).timestamp() if credential.expiry else time.time() + _HOUR
        )
        billed = credential.quota_project_id
        return _bearer(credential.token, expiry, (("x-goog-user-project", billed),) if billed else ())


class AwsRole(Identity):
    extra, module = "bedrock", "botocore"
    method, example = "get_frozen_credentials", "boto3.Session().get_credentials()"
    outages = frozenset({"HTTPClientError", "CredentialRetrievalError", "MetadataRetrievalError"})

    def __init__(self, provider: str, credential: Any, region: str) -> None:
        super().__init__(provider, credential)
        self._region = region

    def _find(self) -> Any:
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        if (found := Session().get_credentials()) is None:
            raise NoCredentialsError
        return found

    def _lease(self) -> Lease:
        from botocore.auth import SigV4Auth

        # botocore refreshes these ten minutes or more before they expire.
        frozen = self._credential.get_frozen_credentials()
        signer = SigV4Auth(frozen, "bedrock-mantle", self._region)
        values = tuple(filter(None, (frozen.access_key, frozen.secret_key, frozen.token)))
        return Lease(Secret(values, sign=partial(_signed, signer)), renew_in=30, expires_in=300)


def _signed(signer: Any, url: str, headers: Headers, body: bytes) -> Headers:
    from botocore.awsrequest import AWSRequest

    request = AWSRequest("POST", url, dict(headers), body)
    signer.add_auth(request)
    return tuple((name.lower(), value) for name, value in request.headers.items())


def _bearer(token: str, expires_at: float, headers: Headers = ()) -> Lease:
    """The libraries give the same token until it is nearly spent, so asking often costs nothing."""
    left = max(expires_at - time.time() - _MARGIN_SECONDS, 1)
    secret = Secret((token,), (("authorization", f"Bearer {token}"), *headers))
    return Lease(secret, renew_in=min(left / 2, 60), expires_in=left)


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:  # Its parent is missing too.
        return False
