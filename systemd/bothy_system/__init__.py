"""What bothy needs root for. The server itself holds no such rights."""


class Refusal(Exception):
    """Its text is for the owner."""
