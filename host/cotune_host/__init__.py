"""What runs beside a device. Depends on no other cotune package."""
