"""Run by the bridge: have a keeper look after the DSH at the URL given."""

import sys

from dsh_rebound import client
from dsh_rebound.protocol import requests

if __name__ == "__main__":
    client.ask(requests.Attach(url=sys.argv[1]))
