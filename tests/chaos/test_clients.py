import asyncio

from chaos.clients import Clients


def test_a_client_comes_back_when_the_stream_of_an_ended_change_grows(monkeypatch):
    monkeypatch.setattr(Clients, "_listen", lambda *_: asyncio.sleep(0))
    clients = Clients(port=0, token="")
    clients.follow("change.1", change=1)
    client = clients.by_key["change.1"]
    client.entries.append({"sequence": 1})

    clients.settle(live={1}, heads={"change.1": 1})
    assert clients.listening() == [client]
    clients.settle(live=set(), heads={"change.1": 1})
    assert clients.listening() == []
    clients.settle(live=set(), heads={"change.1": 2})
    assert clients.listening() == [client]
