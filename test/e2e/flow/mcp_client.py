# RUN: %{python} %s %t.so %{root}/docs/agents.md
"""Drives `ptoc mcp` with the official client."""

import asyncio
import os
import sys
from pathlib import Path

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

PROGRAM = "dim M in 1..64 sweep 8\ninput x: f16[M, 32]\noutput y: f16[M, 32]\ny = softmax(x, dim=-1)\n"
CHAIN = "input x: f16[32, 32]\noutput y: f16[32, 32]\nstage a {\nh = exp(x)\n}\nstage b {\ny = h @ x\n}\n"


async def exercise(session, kernel):
    async def call(tool, fails=False, **arguments):
        result = (await session.call_tool(tool, arguments)).model_dump(by_alias=True)
        assert result["isError"] == fails, result
        return result["content"][0]["text"]

    await session.initialize()
    tools = (await session.list_tools()).model_dump(by_alias=True)["tools"]
    assert {tool["name"] for tool in tools} == {"check", "compile", "validate", "bench", "search_reference"}
    manual = Path(sys.argv[2]).read_text()
    for tool in tools:
        for name in [tool["name"], *tool["inputSchema"]["properties"]]:
            assert f"`{name}`" in manual, f"the manual lacks {name}"

    assert "x -> y" in await call("check", source=PROGRAM)
    assert "TEXP" in await call("compile", source=PROGRAM, emit="cpp")
    kernel.unlink(missing_ok=True)
    await call("compile", source=PROGRAM, target="sim", output=str(kernel))
    assert kernel.read_bytes().startswith(b"\x7fELF")
    assert "passed at 1 of 1 point" in await call("validate", source=PROGRAM, target="sim", at="M=5")
    assert "(model)" in await call("bench", source=PROGRAM, target="sim")
    assert "seam h" in await call("bench", source=CHAIN, target="sim", explain=True)
    assert "2 launches" in await call("check", source=CHAIN)
    assert "1 launch," in await call("check", source=CHAIN, compose="single")
    assert "layer_norm(" in await call("search_reference", query="layer_norm")
    assert "TROWSUM" in await call("search_reference", query="trowsum")

    assert "did you mean 'softmax'" in await call("check", True, source=PROGRAM.replace("softmax", "softmx"))
    assert "either 'source' or 'path'" in await call("check", True)
    assert "No such file" in await call("check", True, path="--version")
    assert "'explain' must be a boolean" in await call("bench", True, source=PROGRAM, explain="yes")
    assert "takes no argument 'colour'" in await call("check", True, source=PROGRAM, colour="red")


async def main():
    server = StdioServerParameters(command="ptoc", args=["mcp"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await exercise(session, Path(sys.argv[1]))


asyncio.run(main())
