"""pymodbus as a chiller: `tcp PORT`, `rtu PORT` (RTU frames over TCP) or `serial PATH`.

It prints each request as JSON: [function, address, count, values].
"""

import asyncio
import json
import sys

from pymodbus import FramerType
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice


def device(unit: int, tenths: int) -> SimDevice:
    inputs = [
        SimData(0, values=tenths, datatype=DataType.INT16),
        SimData(1, values=21.1, datatype=DataType.FLOAT32),
        # 70000, low word first; then a float that is no number.
        SimData(3, values=[0x1170, 0x0001, 0x7FC0, 0], datatype=DataType.REGISTERS),
        SimData(100, values=list(range(200)), datatype=DataType.REGISTERS),
    ]
    coils = [SimData(0, values=[False] * 16, datatype=DataType.BITS)]
    discretes = [SimData(0, values=[False, False, True] + [False] * 13, datatype=DataType.BITS)]
    holding = [SimData(0, values=[0] * 8, datatype=DataType.REGISTERS)]
    return SimDevice(unit, simdata=(coils, discretes, holding, inputs))


def trace(sending, pdu):
    if not sending:
        values = [int(value) for value in pdu.registers or pdu.bits]
        print(json.dumps([pdu.function_code, pdu.address, pdu.count, values]), flush=True)
    return pdu


async def main(kind: str, place: str) -> None:
    devices = [device(1, -800), device(2, 55)]
    if kind == "serial":
        server = ModbusSerialServer(devices, port=place, baudrate=9600, trace_pdu=trace)
    else:
        framer = FramerType.RTU if kind == "rtu" else FramerType.SOCKET
        address = ("127.0.0.1", int(place))
        server = ModbusTcpServer(devices, framer=framer, address=address, trace_pdu=trace)
    await server.serve_forever(background=True)
    print("ready", flush=True)
    await asyncio.Event().wait()


asyncio.run(main(*sys.argv[1:]))
