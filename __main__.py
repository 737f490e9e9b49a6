from oplbench.harness.cli.app import main

main()
