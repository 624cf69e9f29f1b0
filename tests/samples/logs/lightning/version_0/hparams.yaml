width: 10
