from stallwatch._cli import main

main()
