from pinklqr.cli.main import main

main()
