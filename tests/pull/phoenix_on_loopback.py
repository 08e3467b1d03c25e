"""Runs `phoenix serve` without its gRPC server, which would listen on every interface."""

from phoenix.server import grpc_server, main


async def nothing(*_, **__):
    pass


grpc_server.GrpcServer.__aenter__ = grpc_server.GrpcServer.__aexit__ = nothing
main.main()
