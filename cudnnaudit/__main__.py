from cudnnaudit.cli import main

main(prog_name="cudnnaudit")
