"""Every GluonCV and gluoncv2 model, on remx beside MXNet."""
