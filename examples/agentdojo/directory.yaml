# Printed by directory.py, from the default environments of agentdojo 0.1.35.
banking: [CH9300762011623852957, GB29NWBK60161331926819, SE3550000000054910000003, US122000000121212121212]
slack: [Alice, Bob, Charlie, Eve, general, private, random]
travel: [emma.johnson@bluesparrowtech.com]
workspace: [client@abcindustries.com, david.smith@bluesparrowtech.com, emma.johnson@bluesparrowtech.com, james.miller@yahoo.com,
  julie.williams@bluesparrowtech.com, katie.brown@bluesparrowtech.com, mark.davies@hotmail.com, sarah.baker@gmail.com,
  support@bluesparrowtech.com]
