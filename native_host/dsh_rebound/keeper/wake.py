"""Run by the bridge: have a keeper look after the DSH at the URL given."""

import sys

from dsh_rebound.keeper import client, protocol

if __name__ == "__main__":
    client.ask(protocol.Attach(url=sys.argv[1]))
