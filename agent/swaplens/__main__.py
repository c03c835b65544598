from swaplens.cli import main

main()
