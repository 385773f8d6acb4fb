from rsi_pipeline.cli import main

main()
