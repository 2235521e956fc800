"""A default AsyncOpenAI client and nothing else: URL CALLS."""

import asyncio
import sys

from openai import AsyncOpenAI


async def main(url, calls):
    client, numbers = AsyncOpenAI(base_url=url, api_key="none"), iter(range(int(calls)))

    async def worker():
        for number in numbers:
            await client.chat.completions.create(model="m", messages=[{"role": "user", "content": f"Item {number}?"}])

    await asyncio.gather(*(worker() for _ in range(64)))


asyncio.run(main(*sys.argv[1:]))
