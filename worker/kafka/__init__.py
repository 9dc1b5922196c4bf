"""All that talks to Kafka, and the only package that imports aiokafka. Start reading at consumer.py."""
