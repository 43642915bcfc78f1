from evdata.cli.main import main

main()
