# The handbook of a made-up maker of air purifiers, one chunk an entry. Model-written.
annual-leave: Permanent staff get 10 days of paid annual leave a year. After five years of service, annual leave rises to 15 days. Unused annual leave can be carried over until March 31 of the next year.
sick-leave: If you are ill, tell your manager by 10 am that day. Sick leave of more than 2 days needs a doctor's note. Staff get 12 days of paid sick leave a year.
hours: The working day starts at 9:30 and ends at 18:30. The lunch break lasts 1 hour. Arriving late more than 3 times a month affects the attendance bonus.
remote: Staff may work remotely up to 2 days a week. Remote days must be logged one day ahead. Staff on probation cannot work remotely.
probation: Probation for new staff lasts 3 months. Pay during probation is 90% of the full salary. The head of department confirms the appointment.
pay: Salaries are paid on the 10th of each month. If that is a holiday, they are paid on the working day before. The annual bonus is paid in January.
expenses: Expense claims must be submitted within 30 days. A claim above $800 is approved by the finance director. The money arrives within 5 working days of approval.
travel: The hotel limit is $180 a night in major cities. Elsewhere the limit is $120 a night. Travellers get a meal allowance of $40 a day.
overtime: Weekday overtime is repaid with equal time off. Overtime on public holidays is paid at three times the normal rate. Overtime needs a manager's approval beforehand.
equipment: Every employee is given a laptop. Laptops are replaced every 3 years. Lost equipment must be reported to IT within 24 hours.
training: Each employee has a training budget of $500 a year. It covers courses, books and conferences.
resignation: Permanent staff must give 30 days of written notice before they resign. During probation the notice is 3 days. All equipment must be returned before the last day.
warranty: The purifier has a warranty of 12 months from the date of purchase. The motor is covered for 3 years. Filters are consumables and are not covered by the warranty.
returns: Goods can be returned for any reason within 15 days of delivery. Opened filters cannot be returned. Refunds are made within 3 working days after the goods reach the warehouse.
shipping: Shipping is free on orders of $49 or more. Smaller orders pay $6 for shipping. Items in stock are dispatched within 48 hours of payment.
filter: Replace the main filter every 6 months. Wash the pre-filter once a week and let it dry. The main filter must not be washed.
lights: A green light means the air is clean. A flashing red light means the filter is used up. After changing the filter, hold the reset button for 5 seconds to clear the alert.
model-a3: The A3 purifier suits rooms of up to 30 square metres. Its rated power is 38 watts. Noise in sleep mode is 24 dB.
model-a5: The A5 purifier suits rooms of up to 60 square metres. Its rated power is 65 watts. Noise in sleep mode is 28 dB.
network: The purifier supports only 2.4GHz Wi-Fi. Hold the power and mode buttons together for 3 seconds to start pairing. One purifier can be linked to at most 5 accounts.
support: The support hotline is open every day from 8:00 to 22:00. Online messages get a reply within 2 hours. Home repairs must be booked one day ahead.
