from whenabouts.cli import main

main()
