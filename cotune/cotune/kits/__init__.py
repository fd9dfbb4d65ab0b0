"""`cotune generate`: one design as Verilog, with a bench that needs no cotune."""
