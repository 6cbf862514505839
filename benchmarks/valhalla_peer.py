"""Serve pyvalhalla through Starlette and uvicorn, with one actor per thread, for serving.py."""

import argparse
import asyncio
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvicorn
import valhalla
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("config", type=Path)
parser.add_argument("--port", type=int, required=True)
options = parser.parse_args()
thread_state = threading.local()
executor = ThreadPoolExecutor(os.cpu_count())


def build_response(body: bytes) -> Response:
    if not hasattr(thread_state, "actor"):
        thread_state.actor = valhalla.Actor(json.loads(options.config.read_text()))
    try:
        content = thread_state.actor.trace_attributes(body.decode())
    except valhalla.ValhallaError as error:
        return Response(json.dumps({"error_code": error.code}), 400)
    return Response(content, media_type="application/json")


async def handle_request(request: Request) -> Response:
    body = await request.body()
    return await asyncio.get_running_loop().run_in_executor(executor, build_response, body)


app = Starlette(routes=[Route("/trace_attributes", handle_request, methods=["POST"])])
uvicorn.run(app, host="127.0.0.1", port=options.port, access_log=False, log_level="warning")
