"""The reference engine: it runs each instruction's definition in numpy, for all the waves that are at it.

It is also what observers watch, and what explains a fault, whichever engine came to it.
"""
