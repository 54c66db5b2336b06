"""The gRPC service `lab`, whose messages are plain bytes. Run it with an address, a key and a certificate."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def who(_, context):
    value = dict(context.invocation_metadata()).get("authorization", "nobody")
    context.set_trailing_metadata([("seen", value)])
    return value.encode()


def refuse(_, context):
    context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")


def shout(requests, _):
    yield from (request.upper() for request in requests)


def main(address, key, certificate):
    handlers = {
        "Who": grpc.unary_unary_rpc_method_handler(who),
        "Refuse": grpc.unary_unary_rpc_method_handler(refuse),
        "Shout": grpc.stream_stream_rpc_method_handler(shout),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("lab", handlers)])
    identity = (Path(key).read_bytes(), Path(certificate).read_bytes())
    server.add_secure_port(f"{address}:50051", grpc.ssl_server_credentials([identity]))
    server.add_insecure_port(f"{address}:50052")
    server.start()
    print("ready", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
