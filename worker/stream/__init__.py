"""Everything Kafka and Faust: clients, the analyse agent, its transactions and the dead letters."""
