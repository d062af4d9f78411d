"""Prints what arrives on a notification socket, which Node cannot open."""

import socket
import sys

with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
    listener.bind(sys.argv[1])
    print("listening")
    while True:
        print(listener.recv(4096).decode())
