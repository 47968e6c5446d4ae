from plant_models.cli import main

main()
