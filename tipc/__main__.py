from tipc.cli import main

main(prog_name="tipc")
