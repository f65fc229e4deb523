"""Slow links on loopback: relays that hold back every byte for a fixed time, each way."""

import asyncio
import threading
import time
from contextlib import suppress

LOOPBACK = "127.0.0.1"
CHUNK_BYTES = 1 << 20


async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while (item := await on_the_way.get())[1]:
            await asyncio.sleep(item[0] - time.monotonic())
            if not sink.is_closing():
                sink.write(item[1])
        sink.close()

    delivery = asyncio.create_task(deliver())
    with suppress(ConnectionError):
        while chunk := await source.read(CHUNK_BYTES):
            on_the_way.put_nowait((time.monotonic() + delay, chunk))
    on_the_way.put_nowait((0, b""))
    await delivery


def start(target: int, delay: float) -> int:
    """The port of a relay to the port `target`. It lasts as long as this process."""

    async def serve(caller: asyncio.StreamReader, back: asyncio.StreamWriter) -> None:
        try:
            callee, forth = await asyncio.open_connection(LOOPBACK, target, limit=CHUNK_BYTES)
        except ConnectionError:
            return back.close()
        await asyncio.gather(carry(caller, forth, delay), carry(callee, back, delay))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(serve, LOOPBACK, 0, limit=CHUNK_BYTES))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])
