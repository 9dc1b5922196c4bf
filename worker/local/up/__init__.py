"""`absa up`: the whole product on one machine, with its data in one folder."""
