from webmcp_runtime.cli import main

main()
