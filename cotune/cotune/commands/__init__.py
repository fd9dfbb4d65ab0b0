"""One module a verb: options in, result out."""
