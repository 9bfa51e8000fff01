"""The native engine: it traces each instruction's definition into host code, with llvmlite.

Instructions that differ only in their registers and numbers are of one *form*, and share a *handler*: a small native
function, compiled once and kept on disk. A block of a kernel becomes a row of *records*, each with a handler's address
and its instruction's operands. A handler does its work and jumps straight to that of the next record.

Native code runs one wave at a time, up to its next barrier. What it does not do itself, such as a fault, it leaves
undone, and the reference engine runs that one instruction. So every report is written once.
"""
