from turnwheel_worker.inbound.cli import main

main(prog_name="turnwheel")
