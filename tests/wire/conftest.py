import pytest

from dsh_host.wire.formats import get_format
from provider_servers import PROVIDERS


@pytest.fixture(params=list(PROVIDERS))
def provider(request):
    return PROVIDERS[request.param]


@pytest.fixture
def wire(provider):
    return get_format(provider.name)
