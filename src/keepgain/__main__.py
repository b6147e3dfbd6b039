from keepgain.cli.main import main

main()
