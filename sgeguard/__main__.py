from sgeguard.cli.entry import main

main()
