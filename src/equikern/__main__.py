from equikern.cli.main import main

main()
