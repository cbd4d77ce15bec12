from clsweep.cli import main

main()
