import base64
import os
import ssl

import pytest

from swaplens.errors import SwaplensError, TooLargeError
from swaplens.net import http
from swaplens.net.address import parse_address, proxy_for
from swaplens.net.http import HttpClient, HttpError, Request, UntrustedError
from swaplens.net.tls import ClientTls
from tests.support.programs import free_port
from tests.support.scripted_server import answering, certificate

OK = (200, {}, b"fine")


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def send(url, **options):
    return HttpClient(parse_address(url), **options).send(Request("/"))


def get(url, limit=100, **options):
    with send(url, **options) as reply:
        return reply.status, reply.read(limit)


def test_an_old_clusters_authority_is_accepted_with_chain_and_name_checked(tmp_path, monkeypatch):
    def as_in_python_3_13(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    authority, other = (certificate(tmp_path, name, "basicConstraints=CA:TRUE") for name in "ab")
    served = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    served.load_cert_chain(
        *certificate(tmp_path, "c", "subjectAltName=DNS:api", signed_by=authority)
    )
    with answering(OK, tls=served) as server:
        assert get(server.url, tls=ClientTls(authority[0], server_name="api")) == (200, b"fine")
        for wrong in (ClientTls(authority[0]), ClientTls(other[0], server_name="api")):
            with pytest.raises(UntrustedError):
                get(server.url, tls=wrong)
        strict = as_in_python_3_13(cafile=authority[0])
        monkeypatch.setattr(ClientTls, "context", lambda _: strict)
        with pytest.raises(UntrustedError):
            get(server.url, tls=ClientTls(server_name="api"))


@pytest.mark.parametrize(
    ("url", "exempt", "is_proxied"),
    [
        ("https://api.example", "", True),
        ("https://api.example", "*", False),
        ("https://api.example", "other, EXAMPLE", False),
        ("https://api.example", "*.example", False),
        ("https://api.example", ".api.example", True),
        ("https://api.example", "ample", True),
        ("https://api.example", "api.example:443", False),
        ("https://api.example:6443", "api.example:443", True),
        ("https://192.0.2.9", "192.0.2.0/24", False),
        ("https://192.0.2.9", "192.0.2.0/29", True),
        ("https://[2001:db8::1]", "[2001:db8::1]:443", False),
        ("https://localhost", "", False),
        ("https://127.0.0.2", "", False),
        ("https://[::1]", "", False),
        ("https://[::ffff:127.0.0.1]", "", False),
        ("http://api.example", "", False),
    ],
)
def test_which_servers_are_reached_through_the_proxy(monkeypatch, url, exempt, is_proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", exempt)
    assert bool(proxy_for(parse_address(url))) is is_proxied


def test_a_proxy_gets_the_request_and_its_own_login():
    with answering(OK) as proxy:
        target = f"http://127.0.0.1:{free_port()}"
        assert get(target, proxy=proxy.url.replace("//", "//me:p%40ss@")) == (200, b"fine")
    (request,) = proxy.requests
    assert request.path == f"{target}/"
    assert base64.b64decode(request.headers["Proxy-Authorization"].split()[1]) == b"me:p@ss"


@pytest.mark.parametrize(
    ("answers", "status", "waits"),
    [
        ([(429, {"Retry-After": 7}, b""), (429, {}, b""), OK], 200, [7, 1]),
        ([(503, {"Retry-After": 2}, b""), OK], 200, [2]),
        ([(503, {}, b""), OK], 503, []),
        ([(429, {"Retry-After": 20}, b"")], 429, [20]),
        ([(429, {"Retry-After": "soon"}, b"")], 429, [1] * 9),
    ],
)
def test_it_waits_as_told_but_not_for_ever(monkeypatch, answers, status, waits):
    slept = []
    monkeypatch.setattr(http, "time", type("Clock", (), {"sleep": slept.append}))
    with answering(*answers) as server:
        assert (get(server.url)[0], slept) == (status, waits)


def test_an_answer_that_is_too_large_or_cut_short_is_refused():
    with answering(OK, OK, (200, {"Content-Length": 50}, b"cut")) as server:
        assert get(server.url, limit=4) == (200, b"fine")
        with pytest.raises(TooLargeError):
            get(server.url, limit=3)
        with pytest.raises(HttpError, match="broke off"):
            get(server.url)


def test_the_limit_on_lines_is_on_each():
    with answering((200, {}, b"one\ntwo\nthree\n")) as server, send(server.url) as reply:
        lines = reply.lines(4)
        assert [next(lines), next(lines)] == [b"one\n", b"two\n"]
        with pytest.raises(TooLargeError):
            next(lines)


def test_no_error_or_redirect_shows_a_secret():
    url = f"http://me:hunter2@127.0.0.1:{free_port()}/?token=hunter2"
    for options in ({}, {"proxy": url}, {"proxy": "socks5://me:hunter2@127.0.0.1"}):
        with pytest.raises(SwaplensError) as caught:
            get(url, **options)
        assert "hunter2" not in str(caught.value)
    with pytest.raises(HttpError, match="ASCII") as caught:
        HttpClient(parse_address(url)).send(Request("/", headers={"Authorization": "hunter2\n"}))
    assert "hunter2" not in str(caught.value)
    with answering((302, {"Location": url}, b"")) as server, send(server.url) as reply:
        assert reply.redirect == url.replace("me:hunter2@", "").partition("/?")[0]
    assert [parse_address(f"http://me:12{mark}ab@127.0.0.1") for mark in "/?#"] == [None] * 3
