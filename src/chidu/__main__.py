from chidu.cli import main

main()
