"""The words that instructions are defined in: operations on values, and what a wave can do to its surroundings.

An engine need only know these words to run every instruction. The reference engine runs a definition as it stands, on
numpy arrays. The native engine runs it once on symbols, which note down each word as host code.
"""
