"""The conversions of the message types that have a form on the device, one file each."""
