#!/usr/bin/env python3
"""A simulated SCPI supply and Modbus chiller on loopback, for instruments.yaml.

Usage: instruments.py [SUPPLY_PORT CHILLER_PORT]
"""

import asyncio
import contextlib
import struct
import sys

supply = {"volts": 0.0, "errors": []}
# In tenths of a degree. The temperature follows the setpoint while the pump runs.
chiller = {"temperature": 200, "setpoint": 40, "pump": 0}


def scpi(line: str) -> str | None:
    match line.upper().split():
        case ["VOLT", volts]:
            supply["volts"] = float(volts)
        case ["VOLT?"]:
            return f"{supply['volts']:+.8E}"
        case ["MEAS:VOLT?"]:
            return f"{supply['volts'] * 0.999:+.4E}"
        case ["SYST:ERR?"]:
            return supply["errors"].pop(0) if supply["errors"] else '0,"No error"'
        case _:
            supply["errors"].append('-113,"Undefined header"')
    return None


def modbus(request: bytes) -> bytes:
    match struct.unpack(">BHh", request[:5]):
        case (1, 0, 1):
            return bytes([1, 1, chiller["pump"]])
        case (3, 1, 1):
            return struct.pack(">BBh", 3, 2, chiller["setpoint"])
        case (4, 0, 1):
            return struct.pack(">BBh", 4, 2, chiller["temperature"])
        case (5, 0, value):
            chiller["pump"] = int(value != 0)
        case (6, 1, value):
            chiller["setpoint"] = value
        case (function, _, _):
            return bytes([function | 0x80, 2])
    return request


async def serve_supply(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(ConnectionError):
        async for line in reader:
            if reply := scpi(line.decode()):
                writer.write(f"{reply}\n".encode())


async def serve_chiller(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            transaction, _, length, unit = struct.unpack(">HHHB", await reader.readexactly(7))
            reply = modbus(await reader.readexactly(length - 1))
            writer.write(struct.pack(">HHHB", transaction, 0, len(reply) + 1, unit) + reply)


async def main(supply_port: str = "5025", chiller_port: str = "5020") -> None:
    await asyncio.start_server(serve_supply, "127.0.0.1", int(supply_port))
    await asyncio.start_server(serve_chiller, "127.0.0.1", int(chiller_port))
    print("The simulated supply and chiller are ready.", flush=True)
    while True:
        await asyncio.sleep(0.5)
        gap = (chiller["setpoint"] if chiller["pump"] else 200) - chiller["temperature"]
        chiller["temperature"] += max(-2, min(2, gap))


with contextlib.suppress(KeyboardInterrupt):
    asyncio.run(main(*sys.argv[1:]))
