width: 20
