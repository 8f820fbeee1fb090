from policyfuzz.cli import main

main()
