"""Drives a box with the official Python client, and prints what it saw as JSON."""

import asyncio
import json
import os
import ssl
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def main(binary, over, mode):
    env = {name: os.environ[name] for name in ("BOTHY_URL", "BOTHY_TOKEN", "BOTHY_ROOT")}
    http = httpx2.AsyncClient(
        verify=ssl.create_default_context(cafile=env["BOTHY_ROOT"]),
        headers={"Authorization": f"Bearer {env['BOTHY_TOKEN']}"},
        timeout=60,
    )
    if over == "http":
        server = streamable_http_client(f"{env['BOTHY_URL']}/mcp", http_client=http)
    else:
        server = StdioServerParameters(command=binary, args=["mcp"], env=env)
    progress = []

    async def note(_count, _total, message):
        progress.append(message)

    async with Client(server, mode=mode) as client:
        tools = await client.list_tools()
        read = await client.call_tool("read", {})
        vent = await client.call_tool("vent", {"word": f"{over}-{mode}"}, progress_callback=note)
        seen = {
            "version": client.protocol_version,
            "tools": [tool.name for tool in tools.tools],
            "results": [[result.content[0].text, result.is_error] for result in (read, vent)],
            "progress": progress,
        }
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
