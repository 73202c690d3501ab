import pytest

from cares.destinations import Pacs
from cares.errors import DeliveryError
from cares.settings import Settings
from cares_gateway.setup import connections
from tests.support.programs import free_port
from tests.support.records import dripping, tcp_server

OK = b"HTTP/1.1 200 OK\r\nContent-Type: application/dicom+json\r\n"


def search(port, tmp_path, times=1):
    pacs = Pacs(url=f"http://127.0.0.1:{port}/dicom-web")
    with connections.web_client(Settings(home=tmp_path), pacs) as client:
        return [client.search_for_studies() for _ in range(times)]


@pytest.mark.parametrize("opening", [OK + b"X-Slow: ", OK + b"\r\n", OK + b"Content-Length: 99999\r\n\r\n"])
def test_a_dicomweb_server_that_drips_its_reply_is_cut_off(tmp_path, monkeypatch, opening):
    monkeypatch.setattr(connections, "_EXCHANGE_SECONDS", 0.4)
    cause = "the PACS could not be asked: it did not finish its reply"
    with tcp_server(port := free_port(), dripping(opening)), pytest.raises(DeliveryError, match=cause):
        search(port, tmp_path)


def test_one_client_asks_many_times(tmp_path):
    def handle(connection):
        connection.recv(2**16)
        connection.sendall(OK + b"Content-Length: 4\r\n\r\n[{}]")

    with tcp_server(port := free_port(), handle):
        assert search(port, tmp_path, 3) == [[{}]] * 3


def test_a_server_that_is_down_is_named_as_unreachable(tmp_path):
    with pytest.raises(DeliveryError, match="the PACS could not be asked: it could not be reached"):
        search(free_port(), tmp_path)
