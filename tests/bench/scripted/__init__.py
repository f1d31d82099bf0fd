"""The parts of scripted_model.py, a model server that plays the script its prompt names."""
