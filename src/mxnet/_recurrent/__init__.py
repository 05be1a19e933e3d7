"""What Gluon's recurrent cells and the symbolic ones of `mx.rnn` have in common."""
